package spec

import (
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/warren/warren/topology"
)

type exchange = topology.Exchange

var standardExchangeTypes = []string{string(topology.Direct), string(topology.Fanout), string(topology.Topic), string(topology.Headers)}

// exchangeType takes the standard types in any case. A plugin's type has no capitals either.
func exchangeType[S ~string]() codec[S] {
	c := textCodec[S]((*reader).text).then(func(_ *reader, _ *yaml.Node, typed S) S {
		if word, ok := findWord(string(typed), append(standardExchangeTypes[:4:4], string(topology.DelayedMessage))); ok {
			return S(word)
		}
		return typed
	})
	c.schema = enumSchema(standardExchangeTypes)
	c.schema.AnyOf = append(c.schema.AnyOf, patternSchema("", `[xX]-.+`))
	return c
}

var exchangeArguments = func() openTable {
	known := knownIn(topology.KindExchange)
	routing := asText(exchangeType[string]())
	delayed := known["x-delayed-type"]
	delayed.read, delayed.schema = routing.read, routing.schema
	known["x-delayed-type"] = delayed
	return openTable{
		known: known, fieldName: topology.ArgumentField, nullable: true,
		typed: func(key string) bool { return key == topology.ArgAlternateExchange },
	}
}()

func argumentsOfExchange(e *exchange) *topology.Table { return &e.Arguments }

// exchangeSettings are the fields that defaults can give.
var exchangeSettings = []field[exchange]{
	bind("type", "How it routes: direct, fanout, topic, headers or a plugin's x-... type. Required.", exchangeType[topology.ExchangeType](),
		func(e *exchange) *topology.ExchangeType { return &e.Type }),
	bind("durable", "Whether it survives a restart of the broker. Default: true.", boolean, func(e *exchange) *bool { return &e.Durable }),
	bind("auto_delete", "Whether it is deleted with its last binding.", boolean, func(e *exchange) *bool { return &e.AutoDelete }),
	bind("internal", "Whether only other exchanges can send to it.", boolean, func(e *exchange) *bool { return &e.Internal }),
	entryField("alternate_exchange", "The exchange that gets the messages which match no binding.", exchangeArguments,
		topology.ArgAlternateExchange, argumentsOfExchange),
	tableField("arguments", "Raw arguments, under RabbitMQ's names.", exchangeArguments, argumentsOfExchange),
}

var exchangeMapping = &mapping[exchange]{
	initial: exchange{Durable: true}, nullable: true,
	fields: slices.Concat(
		[]field[exchange]{bind("name", "The exchange's name.", text, func(e *exchange) *string { return &e.Name }).identifies()},
		exchangeSettings,
		[]field[exchange]{externalField[exchange](), absentField[exchange](), allowField[exchange]()},
	),
	finish: func(r *reader, n *yaml.Node, e *exchange) {
		switch r.declaration.Mode {
		case topology.Managed:
			if r.applyExchangeDefaults(e); e.Type == "" && !r.doc.defaults.faulty {
				r.fail(n, "type is missing", "add direct, fanout, topic or headers, or external: true if the exchange is someone else's")
			}
		case topology.External:
			r.refuseSettings()
		}
	},
}

var exchangesSection = section("exchanges", "Exchanges. The built-in amq.* ones need no declaration.", topology.KindExchange, exchangeMapping,
	func(e *exchange, vhost string) { e.VHost = vhost })
