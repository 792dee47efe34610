# Packages the wheel that `make wheel` has built. `make conda` runs this.
package:
  name: cutrace
  version: ${{ env.get("WHEEL_VERSION") }}

source:
  path: ${{ env.get("WHEEL_FILE") }}

build:
  script: python -m pip install --no-deps --no-index cutrace-*.whl
  python:
    version_independent: true
    entry_points:
      - cutrace = cutrace._command:main
  dynamic_linking:
    binary_relocation: false

requirements:
  host:
    - python
    - pip
  run:
    - python >=3.6
    - __glibc >=2.28

tests:
  - script:
      - cutrace --version
      - test -f "$(cutrace library)"
      - python -c "import cutrace"

about:
  summary: A tracer and profiler for CUDA that is cheap enough to leave on
  license: Apache-2.0
