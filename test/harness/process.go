package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Process is a server started by the harness.
type Process struct {
	cmd     *exec.Cmd
	LogFile string
	done    chan struct{}
	err     error
}

// Start runs a command with its output in a file in dir.
func Start(dir string, cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, LogFile: log.Name(), done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Log returns the output so far.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.LogFile)
	return string(data)
}

// Excerpt returns the part of a log worth showing after a failure: a crash, or else its end.
func Excerpt(log string) string {
	log = regexp.MustCompile(`(?m)^.*"healthz check failed".*\n`).ReplaceAllString(log, "")
	from := max(0, len(log)-4000)
	if crash := regexp.MustCompile(`fatal error|panic|DATA RACE`).FindStringIndex(log); crash != nil {
		from = crash[0]
	}
	return log[from:min(len(log), from+4000)]
}

// Stop sends SIGTERM, and returns an error unless the process then exits with 0.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
		return p.err
	case <-time.After(20 * time.Second):
		p.Kill()
		return errors.New("the process ignored SIGTERM")
	}
}

// Pause stops the process where it is, as a virtual machine's migration can.
func (p *Process) Pause() (resume func()) {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	return func() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

// WaitFor waits until a URL answers 200.
func (p *Process) WaitFor(ctx context.Context, url string) error {
	return Poll(ctx, time.Minute, func() error {
		select {
		case <-p.done:
			return Permanent(fmt.Errorf("%s ended (%w):\n%s", p.cmd.Path, p.err, p.Log()))
		default:
			_, err := Get(ctx, url)
			return err
		}
	})
}

// Get returns the body of a 200 answer.
func Get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that ends a Poll.
func Permanent(err error) error { return permanent{err} }

// Poll calls check until it returns nil. At the timeout it returns check's last error.
func Poll(ctx context.Context, timeout time.Duration, check func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 15*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil || errors.As(last, &permanent{}), nil
	})
	return errors.Join(err, last)
}

// FreeAddress returns a loopback address on which nothing listens. Its port is
// below the range that the kernel hands to outgoing connections, so it stays free.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10000+(os.Getpid()*997+int(portsTried.Add(1)))%20000)
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

var portsTried atomic.Int32
