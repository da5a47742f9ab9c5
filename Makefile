# Each target sets up what it needs in .venv, Go included. Python and a C compiler must be there.
#
#   test               the core's tests in Go and Python, which need nothing more
#   test-slow          the core's long tests in Python
#   test-go            the Go tests at the other SIMD levels, the benchmarks' tests, and fuzzing
#   test-race          the Go tests under the race detector
#   test-frameworks    LangChain, LlamaIndex and scikit-learn
#   test-notebooks     the notebooks, one of which downloads a model
#   test-emulated-gpu  the GPU's code on an emulated driver; needs g++
#   test-peers         the benchmarks, with the libraries that they race; needs g++
#   test-kafka         needs g++, Java 17 and Maven
#   test-ray           needs the same
#   test-all           all of these
PYTHON ?= python3
WHEEL_PYTHONS ?= $(PYTHON)
KIT_PYTHONS ?= 3.11 3.12 3.13 3.14
QEMU ?= qemu-aarch64
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

SOURCES := $(shell find core cuda capi -type f \( -name '*.go' -o -name '*.s' -o -name '*.[ch]' -o -name '*.ptx' \)) go.mod setup.py
# Zig links against glibc 2.17, whichever this machine has.
PORTABLE_CC := $(VENV)/bin/python-zig cc -target x86_64-linux-gnu.2.17
KIT := build/annpar-gpu-kit
STATICCHECK := honnef.co/go/tools/cmd/staticcheck@v0.8.2
ACTIONLINT := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
# The switches that only benchmarks use, and their tests, are built with this tag.
TRIALS := -tags trials
# A team of 32 threads, whatever the cores.
TEAM_OF_32 := -ldflags=-X=annpar/core/parallel.pretendedCPUs=32
# Long tests whose threads the others cover. Under the race detector they would take minutes.
ONE_CALLER := Fuzz|EveryByte|AgreesWithFloat64|RandomChanges|VersionsOfOneID|AnyNumberOfWorkers|EachAblation|ManyBriefWrites|LacksMemory|HoweverLong|JobsLeak|IDsMove|LoadedForEach|EndlessRetraining

PYTEST := OMP_NUM_THREADS=1 python -m pytest -q -n 2 --dist worksteal
# tests/suites.py says which tests each of these has. Each has a group in pyproject.toml.
SUITES := test-emulated-gpu test-frameworks test-kafka test-notebooks test-peers test-ray

.PHONY: demo test test-all test-core-go test-slow test-go test-race $(SUITES)
.PHONY: test-arm test-gpu test-wheel wheel gpu-kit lint bench

demo: $(VENV)/annpar $(VENV)/group-demo
	python -m bench.demo

test: test-core-go $(VENV)/annpar $(VENV)/group-test-core
	$(PYTEST) --suite=core

# One run of pytest has every suite, so that it starts once and no worker idles between them.
test-all: test-core-go test-go test-race $(VENV)/annpar $(VENV)/group-test
	$(PYTEST) --durations=15

test-core-go: $(VENV)/group-go
	go test ./core/...

# The cache of results sees none of these variables.
test-go: $(VENV)/group-go
	go test $(TRIALS) ./bench/...
	ANNPAR_SIMD=portable go test $(TRIALS) -count=1 ./core/...
	ANNPAR_SIMD=avx2 go test $(TRIALS) -count=1 $(TEAM_OF_32) ./core/...
	GODEBUG=asyncpreemptoff=1 go test $(TRIALS) -count=1 -timeout 60s ./core/parallel ./core/graphindex/walk
	go test $(TRIALS) ./core -run NONE -fuzz FuzzContainer -fuzztime 3000x
	go test $(TRIALS) ./core -run NONE -fuzz FuzzSections -fuzztime 3000x

test-race: $(VENV)/group-go
	go test $(TRIALS) -race -skip "$(ONE_CALLER)" ./core/...

test-slow: $(VENV)/annpar $(VENV)/group-test-core
	$(PYTEST) --suite=slow

$(SUITES): test-%: $(VENV)/annpar $(VENV)/group-test-core $(VENV)/group-test-%
	$(PYTEST) --suite=$*

test-peers: $(VENV)/group-go

# The NEON kernels, under qemu-user on another CPU, and the choice of kernels on a CPU with AVX2 but no F16C.
test-arm: $(VENV)/group-go
	GOARCH=arm64 go test -exec $(QEMU) $(TRIALS) ./core/simd ./core/quant ./core/store ./core/vectors ./core/graphindex/walk
	GOARCH=amd64 go test -exec "$(subst aarch64,x86_64,$(QEMU)) -cpu Haswell,-f16c" ./core/simd

# The same tests with the real driver in place of the emulated one.
test-gpu: $(VENV)/annpar $(VENV)/group-go $(VENV)/group-test
	python -m pytest -q --gpu -k "cuda or gpu or device_arrays"

# The sdist, and from it the wheel.
wheel: $(VENV)/group-wheel
	rm -rf dist
	CC="$(PORTABLE_CC)" python -m build -q
	auditwheel repair --only-plat --plat manylinux2014_x86_64 --wheel-dir dist dist/*-linux_x86_64.whl
	rm dist/*-linux_x86_64.whl

# With an empty PATH there is no Go and no compiler.
test-wheel: wheel
	for python in $(WHEEL_PYTHONS); do \
		$$python -m venv --clear build/clean && \
		PATH= build/clean/bin/python -m pip install -q --only-binary :all: dist/*.whl && \
		PATH= build/clean/bin/python tests/examples.py || exit; \
	done

# For a host with a GPU and PyTorch, and no network or Go. Unpack it there, and run `python3 -m bench.gpu_kit` in its folder.
gpu-kit: wheel $(VENV)/annpar $(VENV)/group-go
	rm -rf $(KIT)
	mkdir -p $(KIT)/wheels
	cp dist/*.whl $(KIT)/wheels
	for version in $(KIT_PYTHONS); do \
		python -m pip download -q --only-binary :all: --python-version $$version --dest $(KIT)/wheels \
			--platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64 \
			$$(python -c "from bench.gpu_kit import CARRIED; print(*CARRIED.values())") || exit; \
	done
	git ls-files bench cuda docs tests '*.md' pyproject.toml | xargs cp --parents --target-directory $(KIT)
	CC="$(PORTABLE_CC)" CGO_ENABLED=1 python -m bench.libraries $(KIT)
	tar --create --gzip --file dist/annpar-gpu-kit.tar.gz --directory build annpar-gpu-kit

lint: $(VENV)/annpar $(VENV)/group-go $(VENV)/group-lint
	test -z "$$(gofmt -l core cuda capi bench | tee /dev/stderr)"
	go vet ./...
	go vet $(TRIALS) ./...
	go vet -tags baseline ./cuda ./capi
	go vet -race ./core/...
	GOOS=darwin GOARCH=arm64 go vet ./core/...
	go run $(STATICCHECK) ./...
	go run $(STATICCHECK) $(TRIALS) ./...
	cd core/simd/gen && go vet . && go run $(STATICCHECK) .
	go run $(ACTIONLINT)
	ruff check
	ruff format --check
	mypy

bench: $(VENV)/annpar $(VENV)/group-go $(VENV)/group-bench
	for name in race building growth ablation scaling model crowding costs defaults unlike filters churn writes stalls files interrupts ivf mixed rag streaming sharding; do python -m bench.$$name || exit; done

$(VENV)/ready:
	$(PYTHON) -m venv $(VENV)
	python -m pip install -q "pip>=25.1"
	touch $@

# The install is editable, so only a change to the library's sources calls for another.
$(VENV)/annpar: $(SOURCES) pyproject.toml | $(VENV)/ready
	python -m pip install -q --no-compile --editable .
	touch $@

$(VENV)/group-%: pyproject.toml | $(VENV)/ready
	python -m pip install -q --no-compile --group $*
	touch $@
