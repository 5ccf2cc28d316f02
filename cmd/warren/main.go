// Warren makes a RabbitMQ broker match a YAML spec. Run "warren --help" for its commands.
package main

import (
	"os"

	"github.com/warren/warren/internal/cli"
)

func main() { os.Exit(cli.Main()) }
