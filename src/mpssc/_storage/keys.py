"""The names of the slots that are derived from a result's key."""

import re
from dataclasses import dataclass

_SUFFIX_PATTERN = (
    r"((runs|tree|H|W)_)?k\d+|coarse|fine|confidences?|silhouettes?|membership|core|used|run|leaf|factor|anchors|excess"
    r"|link_anchors|link_weights|points|radii|scales|affinities|P\d*|connectivities|distances|kernel_\d+|neighbors"
    r"|runs|edits|usage|spectra|scores|gene_scales|assigned"
)


@dataclass(frozen=True)
class ResultKeys:
    """The slot names of the result under `key`."""

    key: str

    def get_key(self, suffix: str) -> str:
        """Return the name of one slot, such as "mpssc_confidence"."""
        return f"{self.key}_{suffix}"

    def get_key_for_k(self, n_clusters: int, infix: str = "") -> str:
        """Return the name of a slot that exists for each K, such as "nmf_k4" or "nmf_runs_k4"."""
        return self.get_key(f"{infix}_k{n_clusters}" if infix else f"k{n_clusters}")

    def get_embedding_key(self, suffix: str = "") -> str:
        """Return the name of an `obsm` entry that scanpy can plot, such as "X_mpssc_tsne"."""
        return f"X_{self.get_key(suffix) if suffix else self.key}"

    def get_corrected_key(self) -> str:
        """Return the name of the batch-corrected coordinates in `obsm`."""
        return self.get_embedding_key("corrected")

    def get_level_keys(self) -> dict[str, str]:
        """Return the `obs` column of each level, from coarse to fine."""
        return {"coarse": self.get_key("coarse"), "default": self.key, "fine": self.get_key("fine")}

    def is_derived_key(self, name: str) -> bool:
        """Test whether any tool could have written the slot `name` under this key."""
        key = re.escape(self.key)
        return re.fullmatch(rf"X_{key}(_tsne|_corrected(_\d+)?)?|{key}(_({_SUFFIX_PATTERN}))?", name) is not None


def get_colors_key(column: str) -> str:
    """Return the key of `uns` in which scanpy stores the colors of an `obs` column."""
    return f"{column}_colors"
