from cutrace._command import main

main(is_module=True)
