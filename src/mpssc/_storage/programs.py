"""The result of `tl.programs`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._nmf.programs import MIN_PROGRAM_STABILITY, GenePrograms
from .._readers.genes import read_gene_symbols
from .._readers.matrices import GeneSelection
from .keys import ResultKeys
from .records import Params, Record
from .result import StoredResult
from .slots import SlotNames, Slots

PROGRAM_PREFIX = "P"
_N_LISTED_GENES = 3


@dataclass(frozen=True, kw_only=True)
class ProgramsParams(Params):
    """The arguments."""

    n_programs: list[int] | None
    n_runs: int
    n_genes: int
    layer: str | None
    mask_var: str | None
    genes: np.ndarray | None
    gene_symbols: str | None
    random_state: int


@dataclass(frozen=True, kw_only=True)
class ProgramsRecord(Record):
    """`uns[key]` of `tl.programs`."""

    tool = "programs"
    has_run_id = True

    params: ProgramsParams
    n_programs: int
    recommended_n_programs: int
    reason: str
    summary: pd.DataFrame | None
    programs: pd.DataFrame


def list_program_slots(key: str) -> SlotNames:
    """Return the main slots, which are checked before the runs."""
    keys = ResultKeys(key)
    return {"obs": [key], "obsm": [keys.get_key("usage")], "varm": [keys.get_key("spectra"), keys.get_key("scores")]}


def build_usage_slots(adata: AnnData, key: str, usage: np.ndarray, names: Sequence[str]) -> Slots:
    """Return `usage` (n_cells, n_programs) as a table, as one column per program, and as each cell's main program."""
    keys = ResultKeys(key)
    main_programs = pd.Categorical.from_codes(np.where(usage.any(axis=1), usage.argmax(axis=1), -1), names)
    columns = {keys.get_key(name): values for name, values in zip(names, usage.T, strict=True)}
    return Slots(
        obs={key: main_programs} | columns, obsm={keys.get_key("usage"): pd.DataFrame(usage, adata.obs_names, names)}
    )


def build_program_slots(
    adata: AnnData, key: str, genes: GeneSelection, programs: GenePrograms, gene_symbols: str | None
) -> tuple[Slots, pd.DataFrame]:
    """Return the slots, and the record's table `programs`."""
    keys = ResultKeys(key)
    names = [f"{PROGRAM_PREFIX}{index + 1}" for index in range(programs.usage.shape[1])]
    slots = build_usage_slots(adata, key, programs.usage, names)
    slots.varm[keys.get_key("spectra")] = pd.DataFrame(
        genes.pad_genes(programs.spectra.astype(np.float32)), adata.var_names, names
    )
    slots.varm[keys.get_key("scores")] = pd.DataFrame(
        genes.pad_genes(programs.scores.astype(np.float32)), adata.var_names, names
    )
    slots.varm[keys.get_key("gene_scales")] = genes.pad_genes(programs.gene_scales[:, None])
    symbols = read_gene_symbols(genes.selected_var, gene_symbols)
    top_genes = np.argsort(-programs.scores, axis=0, kind="stable")[:_N_LISTED_GENES].T
    columns = {
        "genes": [", ".join(symbols[indices]) for indices in top_genes],
        "mean_usage": programs.usage.mean(axis=0),
        "stability": programs.stabilities,
        "is_stable": programs.stabilities >= MIN_PROGRAM_STABILITY,
    }
    return slots, pd.DataFrame(columns, pd.Index(names, name="program"))


class StoredPrograms(StoredResult[ProgramsRecord]):
    """A result of `tl.programs`. Its tables have the programs in the stored order, under their current names."""

    record_type = ProgramsRecord

    @property
    def layer(self) -> str | None:
        """The layer of the counts."""
        return self.record.params.layer

    def get_summary(self) -> pd.DataFrame:
        """Return the statistics by number of programs."""
        if self.record.summary is None:
            raise ValueError(
                f"uns[{self.key!r}] has no summary, because `n_programs={self.record.recommended_n_programs}` was a "
                "single value. Rerun with a range or None."
            )
        return self.record.summary.copy()

    def read_usage(self) -> pd.DataFrame:
        """Return the usage. Shape (n_cells, n_programs)."""
        usage_key = self.keys.get_key("usage")
        usage = self.get_slot("obsm", usage_key)
        stored_names = list(self.record.programs.index)
        obs_columns = [self.keys.get_key(name) for name in stored_names]
        if set(usage) == set(stored_names):
            return usage[stored_names]
        if usage.shape[1] == len(stored_names) and not any(column in self.adata.obs for column in obs_columns):
            return usage
        # The columns were renamed, and possibly reordered. Identify them by their copies in `obs`.
        values = usage.to_numpy().T
        indices: list[int] = []
        for column in obs_columns:
            matches = np.flatnonzero((values == np.asarray(self.adata.obs.get(column, np.nan))).all(axis=1))
            indices += [index for index in matches.tolist() if index not in indices][:1]
        if len(indices) < len(stored_names):
            raise ValueError(
                f"The columns of obsm[{usage_key!r}] differ from those that were stored. They may be renamed and "
                "reordered, but not changed or dropped. Rerun mpssc.tl.programs."
            )
        return usage.iloc[:, indices]

    def read_spectra(self, gene_symbols: str | None = None) -> pd.DataFrame:
        """Return the spectra, indexed by gene symbol. Shape (n_genes, n_programs)."""
        return self._read_gene_table("spectra", gene_symbols)

    def read_scores(self, gene_symbols: str | None = None) -> pd.DataFrame:
        """Return the gene scores, indexed by gene symbol. Shape (n_genes, n_programs)."""
        return self._read_gene_table("scores", gene_symbols)

    def read_gene_scales(self) -> np.ndarray:
        """Return each gene's weight in the fit of the usage. Shape (n_genes,)."""
        return np.asarray(self.get_slot("varm", self.keys.get_key("gene_scales")))[:, 0]

    def _read_gene_table(self, suffix: str, gene_symbols: str | None) -> pd.DataFrame:
        symbols = read_gene_symbols(self.adata.var, gene_symbols or self.record.params.gene_symbols)
        values = np.asarray(self.get_slot("varm", self.keys.get_key(suffix)))
        return pd.DataFrame(values, symbols, self.read_usage().columns.map(str))
