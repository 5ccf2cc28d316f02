version: 2
project_name: warren

builds:
  - main: ./cmd/warren
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/warren/warren/internal/cli.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files: [README*, LICENSE*, docs]
    format_overrides:
      - goos: windows
        formats: [zip]

checksum:
  name_template: checksums.txt
