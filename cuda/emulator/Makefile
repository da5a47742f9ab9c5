# Builds a libcuda.so.1 that runs the kernels' own source on the CPU, for tests.
OUT ?= build
PYTHON ?= python
CUDA_INCLUDE := $(shell $(PYTHON) -c "from importlib.metadata import distribution as d; print(d('nvidia-cuda-runtime-cu12').locate_file('nvidia/cuda_runtime/include'))")
FLAGS := -std=c++17 -O2 -g1 -Wall -Wno-unknown-pragmas -Werror -fPIC -mtls-dialect=gnu2 -fno-strict-aliasing -isystem $(CUDA_INCLUDE)

# The thread sanitizer's hooks report every access of a kernel. memory.cpp takes them, not its library.
$(OUT)/kernels.o: FLAGS += -fsanitize=thread --param tsan-instrument-func-entry-exit=0 -ffp-contract=off -march=native

$(OUT)/libcuda.so.1: $(addprefix $(OUT)/,driver.o memory.o threads.o kernels.o)
	$(CXX) -shared -pthread -Wl,-soname,libcuda.so.1,-Bsymbolic,--no-undefined $^ -o $@

$(OUT)/%.o: %.cpp emulator.h $(wildcard ../kernels/*.cu* ../kernels/*.h) Makefile
	mkdir -p $(OUT)
	$(CXX) $(FLAGS) -c $< -o $@

.PHONY: prototypes
prototypes:
	mkdir -p $(OUT)
	$(CC) -Wall -Werror -isystem $(CUDA_INCLUDE) prototypes.c -o $(OUT)/prototypes
	$(OUT)/prototypes
