package topology

import (
	"regexp"
	"strings"
)

// Hidden stands where a secret would be.
const Hidden = "(hidden)"

var (
	// People leave "@", "/" and spaces unescaped in passwords, so this reaches to the last "@" of the line.
	uriCredentials = regexp.MustCompile(`([A-Za-z][A-Za-z0-9+.-]*://).*@`)
	uriQuerySecret = regexp.MustCompile(`(?i)([?&][\w.-]*(?:password|secret|token)[\w.-]*=)[^&\s"]*`)
	secretKey      = regexp.MustCompile(`(?i)passw(or)?d|passphrase|secret|token|credential|(private|api|access)[-_]?key`)
)

// RedactText hides the credentials of every URI in the text.
func RedactText(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	text = uriCredentials.ReplaceAllString(text, "${1}"+Hidden+"@")
	return uriQuerySecret.ReplaceAllString(text, "${1}"+Hidden)
}

// IsSecretKey reports whether a table's key suggests that its value is a secret.
func IsSecretKey(key string) bool { return secretKey.MatchString(key) }

// Redact returns the value with URI credentials and the entries under secret keys hidden.
func Redact(value Value) Value {
	switch v := value.(type) {
	case String:
		return String(RedactText(string(v)))
	case List:
		list := make(List, len(v))
		for i, item := range v {
			list[i] = Redact(item)
		}
		return list
	case Table:
		table := make(Table, len(v))
		for key, item := range v {
			table[key] = Field{Value: item, Secret: IsSecretKey(key)}.Shown()
		}
		return table
	default:
		return value
	}
}
