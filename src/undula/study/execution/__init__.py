"""Who does the jobs: this process, workers on this machine, or a cluster."""
