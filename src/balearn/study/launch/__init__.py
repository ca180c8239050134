"""What the Snakefile calls, and supervising Snakemake. Never imports torch."""
