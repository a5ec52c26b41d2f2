package awssim

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"net/http"
)

const requestID = "00000000-0000-4000-8000-000000000000"

// refusal is an error that is the caller's fault. AWS answers it with status 400 and a code.
type refusal struct{ code, message string }

func (r *refusal) Error() string { return r.code + ": " + r.message }

func refuse(code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// action carries out one call, and returns its result as an XML element with the given name.
type action func(p params, element string) ([]byte, error)

// withXML makes an action of a function that returns a struct with XML tags.
func withXML[Result any](call func(params) (*Result, error)) action {
	return func(p params, element string) ([]byte, error) {
		result, err := call(p)
		if err != nil {
			return nil, err
		}
		var body bytes.Buffer
		err = xml.NewEncoder(&body).EncodeElement(result, xml.StartElement{Name: xml.Name{Local: element}})
		return body.Bytes(), err
	}
}

// dialect is the way in which a service wraps its results and errors.
type dialect interface {
	resultElement(actionName string) string
	resultBody(actionName string, result []byte) string
	errorBody(code, message string) string
}

// ec2Dialect is EC2's own variant of the Query protocol.
type ec2Dialect struct{}

func (ec2Dialect) resultElement(actionName string) string { return actionName + "Response" }

func (ec2Dialect) resultBody(_ string, result []byte) string { return string(result) }

func (ec2Dialect) errorBody(code, message string) string {
	return fmt.Sprintf("<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors>"+
		"<RequestID>%s</RequestID></Response>", code, message, requestID)
}

// queryDialect is the Query protocol of the other services.
type queryDialect struct{}

func (queryDialect) resultElement(actionName string) string { return actionName + "Result" }

func (queryDialect) resultBody(actionName string, result []byte) string {
	return fmt.Sprintf("<%[1]sResponse>%s<ResponseMetadata><RequestId>%s</RequestId></ResponseMetadata></%[1]sResponse>",
		actionName, result, requestID)
}

func (queryDialect) errorBody(code, message string) string {
	return fmt.Sprintf("<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code><Message>%s</Message></Error>"+
		"<RequestId>%s</RequestId></ErrorResponse>", code, message, requestID)
}

// service is one version of one API.
type service struct {
	dialect dialect
	actions map[string]action
}

func (s service) serve(w http.ResponseWriter, p params) {
	name := p["Action"]
	act, known := s.actions[name]
	if !known {
		writeError(w, s.dialect, refuse("InvalidAction", "The action %s is not valid for this web service.", name))
		return
	}

	result, err := act(p, s.dialect.resultElement(name))
	if err != nil {
		writeError(w, s.dialect, err)
		return
	}
	write(w, http.StatusOK, s.dialect.resultBody(name, result))
}

func writeError(w http.ResponseWriter, d dialect, err error) {
	refused, ok := errors.AsType[*refusal](err)
	if !ok {
		write(w, http.StatusInternalServerError, d.errorBody("InternalFailure", html.EscapeString(err.Error())))
		return
	}
	write(w, http.StatusBadRequest, d.errorBody(refused.code, html.EscapeString(refused.message)))
}

func write(w http.ResponseWriter, status int, body string) {
	w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
	w.Header().Set("X-Amzn-Requestid", requestID)
	w.WriteHeader(status)
	fmt.Fprint(w, xml.Header, body)
}
