"""The evaluation of any labels: stability, gaps, markers, quality and differential abundance."""
