package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/term"
	"sigs.k8s.io/yaml"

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

// emit prints a result in the format asked for, or else for people.
func emit[T any](a *app, result T, forPeople func(*printer, T)) error {
	out := bufio.NewWriter(a.Out)
	switch a.output {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
	case "yaml":
		data, err := yaml.Marshal(result)
		if err != nil {
			return err
		}
		_, _ = out.Write(data)
	default:
		file, isFile := a.Out.(*os.File)
		forPeople(&printer{out, isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == ""}, result)
	}
	return out.Flush()
}

// notify writes a remark that is not part of the result.
func (a *app) notify(format string, args ...any) {
	fmt.Fprintln(a.ErrOut, text.Printable(fmt.Sprintf(format, args...)))
}
