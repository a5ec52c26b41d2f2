// Package bucket says what state stores and the record need from a place that holds files, and provides it for a folder
// on disk. Package remote provides it for the clouds.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// Bucket is a place that holds files. Keys use slashes. It is safe for concurrent use.
type Bucket interface {
	// Open returns fs.ErrNotExist for a key that is not there.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// List returns the names directly under a prefix, which is empty or ends in a slash. Folders end in a slash.
	List(ctx context.Context, prefix string) ([]string, error)
	// Put stores a file. A reader sees all of it or none.
	Put(ctx context.Context, key string, data []byte) error
}

// Folder is a bucket on disk. What is put in it is as widely readable as the folder itself, so that a team can share it.
type Folder struct {
	Path string
	// Mode is the mode with which to create the folder, before the umask.
	Mode fs.FileMode
}

func (f Folder) path(key string) string { return filepath.Join(f.Path, filepath.FromSlash(key)) }

// Open implements Bucket.
func (f Folder) Open(_ context.Context, key string) (io.ReadCloser, error) {
	return os.Open(f.path(key))
}

// List implements Bucket.
func (f Folder) List(_ context.Context, prefix string) ([]string, error) {
	entries, err := os.ReadDir(f.path(prefix))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
		isDir := entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := os.Stat(f.path(prefix + entry.Name()))
			isDir = err == nil && info.IsDir()
		}
		if isDir {
			names[i] += "/"
		}
	}
	return names, err
}

// Put implements Bucket, for a key that is at most one folder deep.
func (f Folder) Put(_ context.Context, key string, data []byte) error {
	if err := os.MkdirAll(f.Path, f.Mode); err != nil {
		return err
	}
	info, err := os.Stat(f.Path)
	if err != nil {
		return err
	}
	parent := filepath.Dir(f.path(key))
	if os.Mkdir(parent, info.Mode()) == nil {
		if err := os.Chmod(parent, info.Mode()); err != nil { // Mkdir obeys the umask.
			return err
		}
	}
	return WriteFile(f.path(key), data, info.Mode().Perm()&0o644)
}

// WriteFile replaces a file atomically.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	if err := atomic.WriteFile(path, bytes.NewReader(data)); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}
