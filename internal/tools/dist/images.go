package main

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	"sigs.k8s.io/yaml"
)

const imageList = "manifests/images/kustomization.yaml"

// writeImages writes an OCI layout for each image that the manifests name, and images.txt, which says where each is
// to be pushed.
func writeImages(r release, platforms []platform) error {
	var list struct {
		Images []struct{ Name, NewName, NewTag string }
	}
	text, err := os.ReadFile(imageList)
	if err := cmp.Or(err, yaml.Unmarshal(text, &list)); err != nil {
		return err
	}
	destinations := ""
	for _, named := range list.Images {
		if named.NewTag != r.Version {
			return fmt.Errorf("%s has tag %s and the release is %s; set newTag first", imageList, named.NewTag, r.Version)
		}
		index := v1.ImageIndex(empty.Index)
		for _, p := range platforms {
			image, err := r.image(named.Name, p)
			if err != nil {
				return err
			}
			index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.OS, Architecture: p.Arch}}})
		}
		dir := filepath.Join(outDir, "images", named.Name)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if _, err := layout.Write(dir, index); err != nil {
			return err
		}
		destinations += fmt.Sprintf("%s %s:%s\n", filepath.ToSlash(dir), named.NewName, named.NewTag)
	}
	return os.WriteFile(filepath.Join(outDir, "images.txt"), []byte(destinations), 0o644)
}

// image holds one binary on no base.
func (r release) image(command string, p platform) (v1.Image, error) {
	binary, err := r.compile(command, p)
	if err != nil {
		return nil, err
	}
	files := fstest.MapFS{command: file(binary, 0o755), "tmp": file(nil, fs.ModeDir|fs.ModeSticky|0o777)}
	if command == plugin { // it calls clouds; the webhook calls only its own API server
		for _, dir := range []string{"etc", "etc/ssl", "etc/ssl/certs"} {
			files[dir] = file(nil, fs.ModeDir|0o755)
		}
		files["etc/ssl/certs/ca-certificates.crt"] = file(mozillaRoots(), 0o644)
	}
	packed, err := packTarGz(files)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(static.NewLayer(packed, types.OCILayer).Compressed, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: p.OS, Architecture: p.Arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + command}, User: "65532:65532", Env: []string{"HOME=/tmp"}, Labels: map[string]string{
			"org.opencontainers.image.source": r.Repository, "org.opencontainers.image.version": r.Version, "org.opencontainers.image.licenses": "Apache-2.0"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// mozillaRoots comes from a module and not from this machine, so that the image is reproducible. A root that is
// trusted only with a constraint is left out, since a PEM file cannot carry one.
func mozillaRoots() (roots []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
