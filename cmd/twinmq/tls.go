package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/certificates"
)

// A client's own files have other names than a broker's, since one environment may hold both.
const (
	authorityVariable   = variablePrefix + "CLIENT_CA"
	certificateVariable = variablePrefix + "CLIENT_CERT"
	keyVariable         = variablePrefix + "CLIENT_KEY"
)

// clientTLSFlags say how a command secures its connections.
type clientTLSFlags struct {
	on                          bool
	authority, certificate, key string
}

func (c *clientTLSFlags) define(flags *pflag.FlagSet) {
	defineSwitch(flags, &c.on, "tls", false, "connect with TLS, as the next three flags also do")
	define(flags, &c.authority, parseText, "tls-ca", "FILE", "", "the authority that signed the broker's certificate (default $"+authorityVariable+", or the system's)")
	define(flags, &c.certificate, parseText, "client-cert", "FILE", "", "the certificate to show (default $"+certificateVariable+")")
	define(flags, &c.key, parseText, "client-key", "FILE", "", "its key (default $"+keyVariable+")")
}

// resolve returns nil for plaintext.
func (c *clientTLSFlags) resolve(environment []string) (*tls.Config, error) {
	given := func(flag, variable string) string {
		return cmp.Or(flag, strings.TrimSpace(lookUpVariable(environment, variable)))
	}
	authority, certificate, key := given(c.authority, authorityVariable), given(c.certificate, certificateVariable), given(c.key, keyVariable)
	if !c.on && cmp.Or(authority, certificate, key) == "" {
		return nil, nil
	}
	return certificates.Client(authority, certificate, key)
}

// explainTLS returns what to do about a failed handshake, or "" for any other error.
func explainTLS(err error) string {
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return "give the broker's authority as --tls-ca, and reach it by a name that its certificate has"
	}
	if _, is := errors.AsType[tls.RecordHeaderError](err); is {
		return "that listener does not speak TLS"
	}
	if err != nil && strings.Contains(err.Error(), "remote error: tls:") {
		return "give --client-cert and --client-key from an authority that the broker trusts"
	}
	return ""
}
