version: "2"
linters:
  default: none
  enable: [govet, staticcheck, errcheck, errorlint, unused, ineffassign, exhaustive, nilerr, noctx, bodyclose, misspell, nolintlint]
  settings:
    nolintlint: {require-explanation: true, require-specific: true}
    exhaustive: {default-signifies-exhaustive: true}
    # Where two embedded structs have a method of one name, the full selector is the clearer one.
    staticcheck: {checks: [all, -QF1008]}
    errcheck:
      # A failed write to the terminal has nowhere to be reported, and closing what was only read loses nothing.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.ReadCloser).Close, (io.Closer).Close, (*os.File).Close, (net.Listener).Close]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
