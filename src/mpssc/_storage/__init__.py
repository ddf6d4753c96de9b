"""The results in an AnnData, as docs/storage.md specifies them.

Each tool has a module with its record, a dataclass whose fields are the keys of `uns[key]`, and with a subclass of
`StoredResult` that reads its other slots. `lookup` opens results, `write` stores them, and `migration` updates them.
"""
