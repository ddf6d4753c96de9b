import shutil
from importlib.metadata import version as installed_version
from pathlib import Path

# Sphinx reads only files below this directory.
DOCS_DIRECTORY = Path(__file__).parent
shutil.copytree(
    DOCS_DIRECTORY.parent / "tutorials",
    DOCS_DIRECTORY / "tutorials",
    ignore=shutil.ignore_patterns("data", ".*"),
    dirs_exist_ok=True,
)

project = "mpssc"
copyright = "the mpssc developers"
release = installed_version("mpssc")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
nb_execution_mode = "off"  # the tutorials are committed with their outputs
html_theme = "furo"
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
napoleon_use_rtype = False
napoleon_custom_sections = [("Returns", "notes_style")]
