# dask scheduler                          on one machine
# dask worker tcp://SCHEDULER:8786 --nthreads 1 --memory-limit 4GiB    on each of the others, with filmgate[dask] installed
# filmgate run --config recipes/dask.yaml --workdir /shared/work --set preprocess.beam.dask_client_address=tcp://SCHEDULER:8786
# Extraction and packing run on the workers, which must see the clips and the work folder at the same paths, or in gs://.
# The result is the same bytes as on one machine. It has been run with two workers on one machine, and not timed.
data:
  train: ../clips
preprocess:
  beam: {dask_client_address: "tcp://127.0.0.1:8786"}
