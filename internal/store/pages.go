package store

import "iter"

// Page is one answer to a listing.
type Page struct {
	Objects []Object
	// Next is the token of the next page, or empty on the last. A page before that may have no objects.
	Next string
}

// Pages yields the objects of a listing, and fetches each page when it is needed. The first has no token.
func Pages(fetch func(token string) (Page, error)) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for token := ""; ; {
			page, err := fetch(token)
			if err == nil && page.Next != "" && page.Next == token {
				err = BadAnswer("a page of the listing names itself as the next")
			}
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, object := range page.Objects {
				if !yield(object, nil) {
					return
				}
			}
			if token = page.Next; token == "" {
				return
			}
		}
	}
}

// FindFirst looks for an object in a listing whose prefix is its name, which sorts before every longer one.
func FindFirst(listing iter.Seq2[Object, error], name string) (Object, bool, error) {
	for first, err := range listing {
		return first, first.Name == name, err
	}
	return Object{}, false, nil
}
