"""From the user's data in an AnnData to arrays. Nothing here writes, or reads a result of mpssc."""
