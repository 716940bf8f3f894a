package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/report"
)

// security returns the TLS settings, or nil for plain text.
func security(o Options, e endpoint, endpointName string) (*tls.Config, error) {
	insecureSetting := Variable(o.Env, "INSECURE")
	insecure, err := insecureSetting.Bool()
	if err != nil {
		return nil, err
	}
	config, from := o.TLS.Clone(), "WithOTLPTLS"
	if config == nil {
		if config, from, err = tlsFromEnv(o.Env); err != nil {
			return nil, err
		}
	}
	switch {
	case e.scheme == "https":
		if insecure {
			report.Handle(fmt.Errorf("%s is not applied: an https endpoint always uses TLS", insecureSetting.Name))
		}
	case e.scheme == "http" || insecure && o.TLS == nil:
		if config == nil {
			return nil, nil
		}
		conflict := fmt.Errorf("%s is set, but the endpoint of %s is plain text: write it with https://", from, endpointName)
		if o.Endpoint.IsSet() && o.TLS == nil {
			report.Handle(conflict) // the option wins, and the variable may be meant for traces
			return nil, nil
		}
		return nil, conflict
	case e.isLoopback() && config == nil && !insecureSetting.IsSet():
		return nil, nil
	}
	return cmp.Or(config, &tls.Config{MinVersion: tls.VersionTLS12}), nil
}

// tlsFromEnv returns nil if no variable is set, and otherwise the name of one that is.
func tlsFromEnv(source env.Source) (config *tls.Config, from string, err error) {
	ca, cert, key := Variable(source, "CERTIFICATE"), Variable(source, "CLIENT_CERTIFICATE"), Variable(source, "CLIENT_KEY")
	if from = cmp.Or(ca, cert, key).Name; from == "" {
		return nil, "", nil
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	if ca.IsSet() {
		if config.RootCAs, err = ReadAuthorities(ca); err != nil {
			return nil, "", err
		}
	}
	if cert.IsSet() != key.IsSet() {
		return nil, "", fmt.Errorf("%sCLIENT_CERTIFICATE and %[1]sCLIENT_KEY go together: set both or neither", generalPrefix)
	}
	if cert.IsSet() {
		pair, err := OpenKeyPair(cert, key)
		if err != nil {
			return nil, "", err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
	}
	return config, from, nil
}

// currentTLS returns the TLS settings with the authorities that their file holds now.
func (c Config) currentTLS() *tls.Config {
	config := c.TLS.Clone()
	if config != nil && c.authorities.IsSet() {
		if pool, err := ReadAuthorities(c.authorities); err == nil { // or else it is being replaced
			config.RootCAs = pool
		}
	}
	return config
}

// ReadAuthorities reads the PEM file that the setting names.
func ReadAuthorities(path env.Setting) (*x509.CertPool, error) {
	pem, err := readFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s: the file holds no certificate in PEM form", path.Name)
	}
	return pool, nil
}

// KeyPair is a certificate and its key, in files that are renewed while the program runs.
type KeyPair struct {
	cert, key env.Setting
	last      atomic.Pointer[tls.Certificate]
}

// OpenKeyPair fails unless the files hold a pair now.
func OpenKeyPair(cert, key env.Setting) (*KeyPair, error) {
	pair := &KeyPair{cert: cert, key: key}
	return pair, pair.read()
}

// Current reads the files. Halfway through a renewal they do not match, and it returns the last pair that did.
func (p *KeyPair) Current() *tls.Certificate {
	_ = p.read()
	return p.last.Load()
}

func (p *KeyPair) read() error {
	certPEM, certErr := readFile(p.cert)
	keyPEM, keyErr := readFile(p.key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s and %s: %w", p.cert.Name, p.key.Name, err)
	}
	p.last.Store(&pair)
	return nil
}

// readFile leaves the path out of its error: people paste the key itself there.
func readFile(path env.Setting) ([]byte, error) {
	data, err := os.ReadFile(path.Value)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("%s: it must be the path of a PEM file: %w", path.Name, pathErr.Err)
	}
	return data, err
}
