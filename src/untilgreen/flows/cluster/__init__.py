"""`--cluster`: run tries and trials on Dask's workers.

executor, a fork for each part  <- queues on the scheduler ->  task, in a worker  <- files ->  part, a process there
"""
