// Package bench times the warren command and the library beside the broker's own import and the
// bare listings, and prints Markdown tables that say which goals are met. "make bench" runs it.
package bench
