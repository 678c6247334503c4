VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
RELEASE := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
ARCH ?= $(shell go env GOARCH)
IMAGE ?= channeld:$(VERSION)
LINTER := bin/golangci-lint-v2.15.0
# The race detector needs cgo, and cgo a C compiler.
RACE := $(shell test "$$(go env CGO_ENABLED)" = 1 && command -v "$$(go env CC)" >/dev/null && echo -race)
# Most tests wait for a server, so more of them run at once than there are cores.
GOTEST := go test -count=1 -parallel 8

.PHONY: build control-plane demo test soak lint reference bench image dist clean

build:
	go build -ldflags '-X main.version=$(VERSION)' -o bin/channeld ./cmd/channeld

control-plane:
	@go run ./hack/controlplane

demo: build control-plane
	@go run ./hack/demo $(if $(KEEP),-keep)

test: control-plane
	$(GOTEST) $(RACE) -timeout 40m ./...

soak: control-plane
	hack/fuzz.sh 30s
	$(GOTEST) -timeout 3h -v ./test/e2e -run 'Soak|Model|Nth|Idle' -soak

lint: $(LINTER)
	$(LINTER) run ./...
	go vet ./...
	for module in tools/flux tools/image; do (cd $$module && ../../$(LINTER) run --config ../../.golangci.yml ./... && go vet ./...) || exit 1; done

$(LINTER):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(patsubst bin/golangci-lint-%,%,$@)
	mv bin/golangci-lint $@

reference:
	go test ./cmd/channeld -run Reference -update

bench: build control-plane
	go -C tools/flux build -o ../../bin/flux-ssa .
	go run ./hack/bench $(BENCH)

image:
	GOOS=linux GOARCH=$(ARCH) $(RELEASE) -o dist/linux_$(ARCH)/channeld ./cmd/channeld
	go -C tools/image run . -binary ../../dist/linux_$(ARCH)/channeld -arch $(ARCH) -tag $(IMAGE) -out ../../dist/channeld-image.tar $(if $(PUSH),-push)

dist:
	rm -f dist/*.tar.gz dist/SHA256SUMS
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		GOOS=$$os GOARCH=$$arch $(RELEASE) -o dist/$${os}_$$arch/channeld ./cmd/channeld && \
		tar -czf dist/channeld_$(VERSION)_$${os}_$$arch.tar.gz LICENSE README.md docs deploy -C dist/$${os}_$$arch channeld || exit 1; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS

clean:
	rm -rf bin dist
