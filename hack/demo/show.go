package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// show is the story, and the daemon that it is about.
type show struct {
	channeld, kubectl string
	kubeconfig, dir   string

	daemon *exec.Cmd
	log    chan string
}

func (s *show) play(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for _, scene := range s.story(ctx) {
		say(scene.title)
		err := scene.act()
		if err == nil {
			err = s.await(ctx, scene.until)
		}
		if err == nil && scene.proof != nil {
			err = scene.proof()
		}
		if err != nil {
			return err
		}
	}
	say("The status, from the cluster alone.")
	return s.run(ctx, s.channeld, "status")
}

func (s *show) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	fmt.Println("$", filepath.Base(program), strings.Join(args, " "))
	command := exec.CommandContext(ctx, program, args...)
	command.Env, command.Stdout = append(os.Environ(), "KUBECONFIG="+s.kubeconfig), os.Stdout
	return command
}

func (s *show) run(ctx context.Context, program string, args ...string) error {
	command := s.command(ctx, program, args...)
	command.Stderr = os.Stderr
	return command.Run()
}

func (s *show) start() error {
	s.daemon = s.command(context.Background(), s.channeld, "run", s.dir, "--prune-delay", "2s", "--listen", "127.0.0.1:0")
	output, err := s.daemon.StderrPipe()
	if err != nil {
		return err
	}
	log := make(chan string, 100)
	s.log = log
	go func() {
		defer close(log)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			log <- lines.Text()
		}
	}()
	return s.daemon.Start()
}

// servePage starts a page that ends with ctx, and returns its address.
func (s *show) servePage(ctx context.Context) (string, error) {
	command := s.command(ctx, s.channeld, "ui")
	command.Stdout, command.Stderr = nil, os.Stderr
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return "", err
	}
	return bufio.NewReader(output).ReadString('\n')
}

func (s *show) restart() error {
	fmt.Println("$ kill -9", s.daemon.Process.Pid)
	_ = errors.Join(s.daemon.Process.Kill(), s.daemon.Wait()) // it says that it was killed
	return s.start()
}

func (s *show) stop() {
	if s.daemon != nil && s.daemon.Process != nil {
		_ = s.daemon.Process.Signal(syscall.SIGTERM) // Ctrl-C may have reached it already
		_ = s.daemon.Wait()
	}
}

func (s *show) edit() error {
	file := filepath.Join(s.dir, "greeter.yaml")
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return os.WriteFile(file, bytes.ReplaceAll(text, []byte("hello"), []byte("bonjour")), 0o600)
}

// await prints the daemon's log up to the line that holds text. If text is empty, it prints until ctx ends.
func (s *show) await(ctx context.Context, text string) error {
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the daemon to log %q: %w", text, ctx.Err())
		case line, open := <-s.log:
			if !open {
				return errors.New("the daemon has ended")
			}
			_, message, _ := strings.Cut(line, "msg=")
			fmt.Println("   ", strings.Replace(message, " channel=addons", "", 1))
			if text != "" && strings.Contains(line, text) {
				return nil
			}
		}
	}
}
