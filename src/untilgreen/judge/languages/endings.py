"""The endings of source files, by language."""

PYTHON = (".py",)
GO = (".go",)
RUST = (".rs",)
JVM = (".java", ".kt")
SCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
SHELL = (".sh", ".bash")
_OTHERS = (".pyi", ".pyx", ".c", ".cc", ".cpp", ".h", ".hpp", ".cs", ".rb", ".php", ".pl", ".swift", ".vue", ".svelte")
CODE = (*PYTHON, *SCRIPT, *GO, *RUST, *JVM, *SHELL, *_OTHERS)
