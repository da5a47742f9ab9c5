FROM ann-benchmarks

# The build context is the root of ann-benchmarks. Put the wheel from `make wheel` in this folder.
COPY ann_benchmarks/algorithms/annpar/annpar-*.whl /wheels/
RUN pip3 install /wheels/annpar-*.whl
