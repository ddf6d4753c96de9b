"""Array routines and all compiled loops. Nothing here depends on AnnData or makes a statistical decision."""
