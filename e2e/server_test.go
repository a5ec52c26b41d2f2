package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func freePort(t testing.TB) string {
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer socket.Close()
	return fmt.Sprint(socket.Addr().(*net.TCPAddr).Port)
}

// server is a process that listens on loopback until the test ends.
type server struct {
	*exec.Cmd
	t       testing.TB
	logPath string
}

func (u *user) serve(port, program string, args ...string) *server {
	s := &server{u.command(program, args...), u.t, filepath.Join(u.t.TempDir(), "log")}
	log, err := os.Create(s.logPath)
	must(u.t, err)
	defer log.Close()
	s.Stdout, s.Stderr, s.Cancel = log, log, func() error { return s.Process.Signal(syscall.SIGKILL) }
	must(u.t, s.Start())
	u.t.Cleanup(func() {
		if _ = s.Wait(); u.t.Failed() { // it is killed with the test's context
			text := s.log()
			u.t.Logf("%s said:\n%s", program, text[max(0, len(text)-1500):])
		}
	})
	eventually(u.t, program+" to listen", func() bool {
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(u.t.Context(), "tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return s
}

func (s *server) log() string {
	data, _ := os.ReadFile(s.logPath) // empty is as good an answer
	return string(data)
}

func get(t testing.TB, client *http.Client, address string) (status int, body string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	must(t, err)
	reply, err := client.Do(request)
	must(t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	must(t, err)
	return reply.StatusCode, string(data)
}
