run_sinkhorn = None
