// Command dist builds a release into dist/. The same source and Go version give the same bytes.
//
//	dist -version v1.2.3 -repository URL archives|images OS/ARCH...
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	outDir = "dist"
	plugin = "kubectl-secgroups"
)

type release struct{ Version, Repository string }

type platform struct{ OS, Arch string }

func main() {
	var r release
	flag.StringVar(&r.Version, "version", "", "the release's tag")
	flag.StringVar(&r.Repository, "repository", "", "the URL under which releases are published")
	flag.Parse()
	log.SetFlags(0)
	build := map[string]func(release, []platform) error{"archives": writeArchives, "images": writeImages}[flag.Arg(0)]
	if build == nil || flag.NArg() < 2 {
		log.Fatal("usage: dist -version TAG -repository URL archives|images OS/ARCH...")
	}
	var platforms []platform
	for text := range strings.SplitSeq(strings.Join(flag.Args()[1:], ","), ",") {
		system, arch, _ := strings.Cut(text, "/")
		platforms = append(platforms, platform{system, arch})
	}
	if err := os.MkdirAll(outDir, 0o755); err != nil {
		log.Fatal(err)
	}
	if err := build(r, platforms); err != nil {
		log.Fatal(err)
	}
}

// compile returns a static binary.
func (r release) compile(command string, p platform) ([]byte, error) {
	log.Printf("building %s for %s/%s", command, p.OS, p.Arch)
	path := filepath.Join(outDir, command+".tmp")
	cmd := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-buildvcs=false", "-o", path,
		"-ldflags", "-s -w -buildid= -X secgroups.dev/kubectl-secgroups/pkg/cli.version="+r.Version, "./cmd/"+command)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.OS, "GOARCH="+p.Arch), os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("building %s: %w", command, err)
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return binary, os.Remove(path)
}
