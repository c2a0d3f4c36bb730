"""One format for tree models, a reader per library, and compiled kernels that explain it exactly."""


def warm_up() -> None:
    """Compile, or load from the cache, the kernels that a default run needs. Safe to call from a spare thread."""
    from whybox.trees.warming import compile_kernels

    compile_kernels()
