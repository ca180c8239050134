"""The Learner: fit, predict, query, teach and save. It knows no study and no Snakemake."""
