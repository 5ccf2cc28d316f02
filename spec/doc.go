// Package spec reads and writes Warren's YAML spec.
//
// [Load], [LoadFS] and [Parse] turn files into a [Spec], or report every mistake in them with its file, line and
// column. [Write] goes the other way, and [Schema] describes the language to editors. All of them work from one table
// of fields per mapping, so they cannot disagree.
package spec
