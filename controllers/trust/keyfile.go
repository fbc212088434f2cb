package trust

import (
	"bytes"
	"fmt"
	"os"
	"sync"

	"github.com/allowlistsync/allowlistsync/internal/signed"
)

// KeyFile is the file of trusted keys. It is safe for concurrent use.
type KeyFile struct {
	path string

	mu   sync.Mutex
	data []byte
	keys *signed.Keys
}

// OpenKeyFile fails unless the file holds keys now.
func OpenKeyFile(path string) (*KeyFile, error) {
	f := &KeyFile{path: path}
	_, err := f.Load()
	return f, err
}

// Load reads the file again. It returns the same pointer for as long as that has not
// changed. A file that has become unusable is an accident, and no removal of its keys.
func (f *KeyFile) Load() (*signed.Keys, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	data, err := os.ReadFile(f.path)
	if err != nil {
		return nil, err
	}
	if f.keys == nil || !bytes.Equal(data, f.data) {
		keys, err := signed.ParseKeys(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
		f.data, f.keys = data, &keys
	}
	return f.keys, nil
}
