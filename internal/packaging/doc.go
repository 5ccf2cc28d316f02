// Package packaging holds the tests of what ships around the command: the GitHub Action, the
// pre-commit hook, the GitOps example and the release archives. The slow ones are behind the build
// tag "packaging".
package packaging
