package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/allowlistsync/allowlistsync/internal/document"
	"github.com/allowlistsync/allowlistsync/internal/text"
)

// printer writes for people. Everything passed to it as an argument stays text.
type printer struct {
	out    *bufio.Writer
	colour bool
}

// coloured is text that a terminal shows in a colour.
type coloured struct {
	text string
	code int
}

func red(s string) coloured    { return coloured{s, 31} }
func green(s string) coloured  { return coloured{s, 32} }
func yellow(s string) coloured { return coloured{s, 33} }

func (p *printer) line(format string, args ...any) {
	for i, arg := range args {
		c, isColoured := arg.(coloured)
		switch {
		case !isColoured:
			args[i] = text.Printable(fmt.Sprint(arg))
		case p.colour:
			args[i] = fmt.Sprintf("\x1b[%dm%s\x1b[0m", c.code, text.Printable(c.text))
		default:
			args[i] = text.Printable(c.text)
		}
	}
	fmt.Fprintf(p.out, format+"\n", args...)
}

func (p *printer) indented(lines []string) {
	for _, line := range lines {
		p.line("  %s", line)
	}
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// emit prints a result in the format asked for, or else for people.
func emit[T any](a *app, result T, forPeople func(*printer, T)) error {
	switch a.output {
	case "json":
		return printJSON(a.Out, result)
	case "yaml":
		data, err := document.YAML(result)
		if err == nil {
			_, err = a.Out.Write(data)
		}
		return err
	}
	out := bufio.NewWriter(a.Out)
	forPeople(&printer{out, isTerminal(a.Out) && os.Getenv("NO_COLOR") == ""}, result)
	return out.Flush()
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// progress is one line that is written over. It shows only on a terminal.
type progress struct{ out io.Writer }

func (a *app) newProgress() progress {
	if isTerminal(a.ErrOut) {
		return progress{a.ErrOut}
	}
	return progress{io.Discard}
}

func (p progress) show(line string) { fmt.Fprint(p.out, "\r\x1b[K", line) }

func (p progress) clear() { p.show("") }

// notify writes a remark that is not part of the result.
func (a *app) notify(format string, args ...any) {
	fmt.Fprintln(a.ErrOut, text.Printable(fmt.Sprintf(format, args...)))
}
