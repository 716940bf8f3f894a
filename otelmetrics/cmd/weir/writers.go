package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/weir/weir/internal/broker"
	"github.com/weir/weir/internal/env"
	"github.com/weir/weir/internal/otlp"
	"github.com/weir/weir/otelmetrics/processor"
)

// destinations is the flags that say where to write.
type destinations struct {
	otlp, prometheus []string
	ca, tokenFile    string
	otlpTokenFile    string
	limits           []processor.WriterOption
}

func (d *destinations) define(flags *flag.FlagSet) {
	repeated(flags, &d.prometheus, "prometheus", "a Prometheus server to write to, as `[name=]URL`; the default name is prometheus")
	repeated(flags, &d.otlp, "otlp", "an OTLP receiver to write to, as `[name=]endpoint`; the default name is otlp")
	flags.StringVar(&d.ca, "prometheus-ca", "", "a PEM `file` of the authorities to trust for Prometheus")
	flags.StringVar(&d.tokenFile, "prometheus-token-file", "", "a `file` with a bearer token for Prometheus, read for each request")
	flags.StringVar(&d.otlpTokenFile, "otlp-token-file", "", "a `file` with a bearer token for the OTLP receivers, read for each request")
	flags.Func("max-request-bytes", "the `size` at which a message is written in several requests (default just under 4MiB)", func(text string) error {
		n, err := parseBytes(text)
		if err == nil && (n > math.MaxInt32 || n < otlp.MinRequestBytes) {
			err = errors.New("give a size from 4KiB to 2GB")
		}
		d.limits = append(d.limits, processor.WithOTLPMaxRequestBytes(int(n)))
		return err
	})
	flags.Func("max-request-points", "the `number` of data points at which a message is written in several requests (default no limit)", func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return errors.New("give a whole number of at least 1")
		}
		d.limits = append(d.limits, processor.WithOTLPMaxRequestPoints(n))
		return nil
	})
}

// writers makes no connection yet.
func (d *destinations) writers() (map[string]processor.Writer, error) {
	if len(d.otlp)+len(d.prometheus) == 0 {
		if !otlp.Variable(os.Getenv, "ENDPOINT").IsSet() {
			return nil, badUsage("say where to write, with -prometheus or -otlp")
		}
		d.otlp = []string{""}
	}
	prometheusOpts, err := d.prometheusOptions()
	if err != nil {
		return nil, err
	}
	if len(d.otlp) == 0 && d.otlpTokenFile != "" {
		return nil, badUsage("-otlp-token-file needs -otlp")
	}
	otlpToken, err := bearerToken("-otlp-token-file", d.otlpTokenFile)
	if err != nil {
		return nil, err
	}
	writers := map[string]processor.Writer{}
	add := func(kind string, values []string, build func(endpoint string) (processor.Writer, error)) error {
		for _, value := range values {
			name, endpoint, named := strings.Cut(value, "=")
			if !named || broker.CheckName("writer", name) != nil { // the = is in a query or a password
				name, endpoint = kind, value
			}
			if writers[name] != nil {
				return usageError{fmt.Errorf("two writers are named %s: give each its own name, as in -%s backup=…", name, kind)}
			}
			if writers[name], err = build(endpoint); err != nil {
				return usageError{fmt.Errorf("-%s: %w", kind, err)}
			}
		}
		return nil
	}
	if err := add("otlp", d.otlp, func(endpoint string) (processor.Writer, error) {
		return processor.NewOTLPWriter(endpoint, append(d.limits, otlpToken)...)
	}); err != nil {
		return nil, err
	}
	return writers, add("prometheus", d.prometheus, func(endpoint string) (processor.Writer, error) {
		return processor.NewPrometheusWriter(endpoint, append(prometheusOpts, d.limits...)...)
	})
}

func (d *destinations) prometheusOptions() ([]processor.WriterOption, error) {
	if len(d.prometheus) == 0 && d.ca+d.tokenFile != "" {
		return nil, badUsage("-prometheus-ca and -prometheus-token-file need -prometheus")
	}
	config, err := trusting("-prometheus-ca", d.ca)
	if err != nil {
		return nil, err
	}
	token, err := bearerToken("-prometheus-token-file", d.tokenFile)
	return []processor.WriterOption{processor.WithOTLPTLS(config), token}, err
}

// bearerToken returns an option that reads the file for each request, or nil without a
// file. It reads the file once now, so that a mistyped path fails at the start.
func bearerToken(flagName, path string) (processor.WriterOption, error) {
	if path == "" {
		return nil, nil
	}
	headers := func(context.Context) (map[string]string, error) {
		content, err := readSecret(flagName, path)
		if err != nil {
			return nil, err
		}
		token := env.Clean(strings.TrimPrefix(string(content), "\ufeff"))
		if token = strings.TrimPrefix(token, "Bearer "); token == "" || strings.ContainsFunc(token, unicode.IsControl) {
			return nil, fmt.Errorf("%s: the file must hold one line, with the token", flagName)
		}
		return map[string]string{"Authorization": "Bearer " + token}, nil
	}
	_, err := headers(context.Background())
	return processor.WithOTLPHeadersFunc(headers), err
}
