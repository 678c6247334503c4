package oci

import (
	"cmp"
	"context"
	"errors"
	"os"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

// registryCredential reads the saved logins of Helm and Docker for each call, so that a rotated Secret takes
// effect.
func registryCredential(ctx context.Context, host string) (auth.Credential, error) {
	helmFile := cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json"))
	helm, helmErr := credentials.NewStore(helmFile, credentials.StoreOptions{})
	stores := []credentials.Store{}
	// If there is no home directory, Docker has no file to read, and that is not an error.
	if docker, err := credentials.NewStoreFromDocker(credentials.StoreOptions{}); err == nil {
		stores = append(stores, docker)
	} else if os.Getenv("HOME")+os.Getenv("DOCKER_CONFIG") != "" {
		return auth.EmptyCredential, errDamagedLogin
	}
	if helmErr != nil {
		return auth.EmptyCredential, errDamagedLogin
	}
	credential, err := credentials.Credential(credentials.NewStoreWithFallbacks(helm, stores...))(ctx, host)
	if err != nil {
		// The text of err may quote the password.
		return auth.EmptyCredential, errDamagedLogin
	}
	return credential, nil
}

var errDamagedLogin = errors.New(
	"the config.json of Docker or Helm cannot be read, or its credential helper has failed: log in again")
