"""How the text report cuts a kernel's name down to its column."""

import pytest
from harness import ROOT, cutrace

SIMT = "cutlass_80_simt_sgemm_128x256_8x4_nt_align1"
TENSOROP = "cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_256x128_32x3_tn_align8"
XMMA = (
    "sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3_warpsize2x2x1_ffma_aligna4"
    "_alignc4_execute_kernel__5x_cublas"
)


def kernels_shown(trace, columns):
    text = cutrace("report", trace, env={"COLUMNS": str(columns)}).stdout
    title, *rows = text.split("Kernels, by time on the device\n")[1].split("\n\n")[0].splitlines()
    return [row[title.index("Kernel") :] for row in rows]


def wrapped(wrapper, kernel):
    """The symbol of `void cutlass::wrapper<kernel>(kernel::Params)`."""
    return f"_ZN7cutlass{len(wrapper)}{wrapper}I{len(kernel)}{kernel}EEvNT_6ParamsE"


def test_real_gemms_keep_their_tile_layout_and_alignment():
    assert kernels_shown(ROOT / "tests/fixtures/format-1-h200-healthy.pftrace", 80)[:3] == [
        "sm80_xmma_gemm_f32f32*tn*128x128x8*aligna4*",
        SIMT,
        "sm80_xmma_gemm_f32f32*nn*256x128x8*aligna4*",
    ]


@pytest.mark.parametrize(
    ("symbol", "columns", "shown"),
    [
        (wrapped("Kernel2", SIMT), 120, f"Kernel2<{SIMT}>"),
        (wrapped("Kernel2", SIMT), 59, "cutlass_80_simt_sgemm_128x256*nt_align1"),
        (wrapped("Kernel", TENSOROP), 59, "cutlass*bf16_s16816gemm*256x128*tn_align8"),
        (wrapped("device_kernel", SIMT), 59, "cutlass_80_simt_sgemm_128x256*nt_align1"),
        (wrapped("my_own_kernel", SIMT), 59, "my_own_kernel<cutlass_80_simt_sgemm_128..."),
        (
            "kernel_cutlass_kernel_flash_attn_FlashAttentionForwardSm90_object_at",
            59,
            "flash_attn_FlashAttentionForwardSm90_ob...",
        ),
        (XMMA, 59, "sm80*gemm_f32f32*tn*128x128x8*aligna4*"),
        (XMMA, 200, XMMA),
    ],
)
def test_the_part_that_matters_is_shown(run, symbol, columns, shown):
    assert kernels_shown(run.traced("linked", "launch_named", symbol).trace, columns) == [shown]


def test_names_that_differ_in_a_dropped_word_stay_apart(run):
    names = XMMA, XMMA.replace("stage3", "stage4")
    shown = kernels_shown(run.traced("linked", "launch_named", *names).trace, 80)
    assert len(set(shown)) == 2
    assert all("*tn*128x128x8*aligna4* #" in name for name in shown)
