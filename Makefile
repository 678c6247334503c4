VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Without Go plugins, which channeld refuses anyway, the linker can drop unused code.
TAGS := -tags kustomize_disable_go_plugin_support
PLATFORMS := linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
ARCH ?= $(shell go env GOARCH)
IMAGE ?= channeld:$(VERSION)
LINTER := bin/golangci-lint-v2.15.0
SOPS_VERSION := v3.13.3
# The static sops that goes into the image.
SOPS ?= dist/linux_$(ARCH)/sops-$(SOPS_VERSION)
# The race detector needs cgo, and cgo a C compiler.
RACE := $(shell test "$$(go env CGO_ENABLED)" = 1 && command -v "$$(go env CC)" >/dev/null && echo -race)
# Most tests wait for a server, so more of them run at once than there are cores.
GOTEST := go test -count=1 -parallel 8

.PHONY: build control-plane demo test test-fast interop fuzz soak long-tests lint reference bench sops image dist clean

build:
	go build $(TAGS) -ldflags '-X main.version=$(VERSION)' -o bin/channeld ./cmd/channeld

control-plane:
	@go run ./hack/controlplane

demo: build control-plane
	@go run ./hack/demo $(if $(KEEP),-keep)

test: control-plane
	$(GOTEST) $(RACE) -timeout 40m ./...

# Outside test/e2e, a test file that starts a control plane has the build constraint !nocluster.
# KUBEBUILDER_ASSETS names no directory, so a test that lacks the constraint fails instead of starting one.
# Most of the time goes into linking, so the results of packages that have not changed come from Go's cache.
test-fast:
	CHANNELD_CONTROL_PLANE= KUBEBUILDER_ASSETS=/no-control-plane \
		go test -vet=off $(TAGS),nocluster $$(go list ./... | grep -v /test/e2e)

interop: control-plane
	CHANNELD_INTEROP=1 $(GOTEST) -timeout 40m ./internal/source/fetch/...
	CHANNELD_INTEROP=1 $(GOTEST) -timeout 40m ./test/e2e -run 'Remote|KOpsChannels'

fuzz:
	hack/fuzz.sh 30s

soak: fuzz long-tests

long-tests: control-plane
	$(GOTEST) -timeout 3h -v ./test/e2e -run 'Soak|Model|Nth|Corpus|EverDeclared|Requests|Notified' -soak

lint: $(LINTER)
	$(LINTER) run ./...
	go vet ./...
	for module in tools/flux tools/image; do \
		(cd $$module && ../../$(LINTER) run --config ../../.golangci.yml ./... && go vet ./...) || exit 1; \
	done

$(LINTER):
	GOBIN=$(CURDIR)/bin \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(patsubst bin/golangci-lint-%,%,$@)
	mv bin/golangci-lint $@

reference:
	go test ./cmd/channeld -run Reference -update

bench: build control-plane
	go -C tools/flux build -o ../../bin/flux-ssa .
	go run ./hack/bench $(BENCH)

dist/%/channeld: FORCE
	GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) CGO_ENABLED=0 \
		go build $(TAGS) -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o $@ ./cmd/channeld

# go install cannot be told where to put a program for another platform, so it gets a GOPATH of its own.
dist/linux_%/sops-$(SOPS_VERSION):
	GOPATH=$(CURDIR)/$(@D)/go GOMODCACHE=$(shell go env GOMODCACHE) GOBIN= GOOS=linux GOARCH=$* CGO_ENABLED=0 \
		go install -trimpath -ldflags '-s -w' github.com/getsops/sops/v3/cmd/sops@$(SOPS_VERSION)
	mv "$$(find $(@D)/go/bin -type f)" $@

sops: $(SOPS)
	mkdir -p dist/linux_$(ARCH)
	cp -f $< dist/linux_$(ARCH)/sops

image: dist/linux_$(ARCH)/channeld sops
	go -C tools/image run . -binary ../../$< -sops ../../dist/linux_$(ARCH)/sops \
		-arch $(ARCH) -tag $(IMAGE) -out ../../dist/image $(if $(PUSH),-push)

dist: $(PLATFORMS:%=dist/%/channeld)
	rm -f dist/*.tar.gz
	for platform in $(PLATFORMS); do \
		tar -czf dist/channeld_$(VERSION)_$$platform.tar.gz \
			LICENSE README.md docs deploy examples -C dist/$$platform channeld || exit 1; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS

clean:
	rm -rf bin dist

FORCE:
