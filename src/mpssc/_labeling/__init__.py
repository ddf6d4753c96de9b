"""Named and colored labels, and how their names and their nesting follow an edit."""
