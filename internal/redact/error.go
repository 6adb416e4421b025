package redact

// Error returns an error whose message has passed through mask. errors.Is and errors.As still see the original.
func Error(err error, mask func(string) string) error {
	return maskedError{message: mask(err.Error()), cause: err}
}

type maskedError struct {
	message string
	cause   error
}

func (e maskedError) Error() string { return e.message }
func (e maskedError) Unwrap() error { return e.cause }
