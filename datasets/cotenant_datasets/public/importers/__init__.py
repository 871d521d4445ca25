"""One module for each source, named after it, that defines

    def read(folder: Path, left_out: Counter[str]) -> Iterable[Run]

`folder` is the source's own. What cannot be used is counted in `left_out`, under the reason. A flag in
`Row.other` is dropped when false, and `total_memory_mib` there says what the memory was a share of.
"""
