package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing/fstest"
	"text/template"
	"time"
)

// stamp is the time on every file that we pack. It is the earliest that a zip can hold.
var stamp = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)

func file(data []byte, mode fs.FileMode) *fstest.MapFile {
	return &fstest.MapFile{Data: data, Mode: mode, ModTime: stamp}
}

type archive struct {
	platform
	Name, Binary, SHA256 string
}

func writeArchives(r release, platforms []platform) error {
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	var archives []archive
	var sums bytes.Buffer
	for _, p := range platforms {
		binary, err := r.compile(plugin, p)
		if err != nil {
			return err
		}
		a, extension, pack := archive{platform: p, Binary: plugin}, ".tar.gz", packTarGz
		if p.OS == "windows" {
			a.Binary, extension, pack = plugin+".exe", ".zip", packZip
		}
		packed, err := pack(fstest.MapFS{a.Binary: file(binary, 0o755), "LICENSE": file(license, 0o644)})
		a.Name, a.SHA256 = fmt.Sprintf("%s_%s_%s%s", plugin, p.OS, p.Arch, extension), fmt.Sprintf("%x", sha256.Sum256(packed))
		if err := cmp.Or(err, os.WriteFile(filepath.Join(outDir, a.Name), packed, 0o644)); err != nil {
			return err
		}
		archives = append(archives, a)
		fmt.Fprintf(&sums, "%s  %s\n", a.SHA256, a.Name)
	}

	krew, err := template.ParseFiles("krew.yaml")
	if err != nil {
		return err
	}
	var manifest bytes.Buffer
	err = krew.Execute(&manifest, struct {
		release
		Archives []archive
	}{r, archives})
	return cmp.Or(err, os.WriteFile(filepath.Join(outDir, "secgroups.yaml"), manifest.Bytes(), 0o644),
		os.WriteFile(filepath.Join(outDir, "checksums.txt"), sums.Bytes(), 0o644))
}

func packTarGz(files fs.FS) ([]byte, error) {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	err := cmp.Or(w.AddFS(files), w.Close(), compressed.Close())
	return out.Bytes(), err
}

func packZip(files fs.FS) ([]byte, error) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	err := cmp.Or(w.AddFS(files), w.Close())
	return out.Bytes(), err
}
