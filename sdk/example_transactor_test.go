package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twinmq/twinmq/sdk"
)

// ledger stands for a database.
type ledger struct{ payments sync.Map }

// insert fails if the key has a row, as under a primary key.
func (l *ledger) insert(_ context.Context, key string) error {
	if _, taken := l.payments.LoadOrStore(key, true); taken {
		return fmt.Errorf("the payment %s is settled already", key)
	}
	return nil
}

// paidOrVoid gives a key that has no row a void one.
func (l *ledger) paidOrVoid(_ context.Context, key string) (paid bool, err error) {
	row, _ := l.payments.LoadOrStore(key, false)
	return row == true, nil
}

func ExampleTransactor_Send() {
	ctx, client, stop := startClient()
	defer stop()
	database := new(ledger)

	// BEGIN sdk-transactor
	payments := client.Transactor("pay", func(ctx context.Context, m sdk.Message) (sdk.Verdict, error) {
		// A missing payment is recorded as void, so an insert that is still under way elsewhere fails.
		if paid, err := database.paidOrVoid(ctx, m.Key); !paid {
			return sdk.Rollback, err // with an error, the broker asks again
		}
		return sdk.Commit, nil
	})
	message := sdk.Message{Topic: "payments", Key: "p-1", Body: []byte("99.00")}
	_, err := payments.Send(ctx, message, func(ctx context.Context) (sdk.Verdict, error) {
		return sdk.Commit, database.insert(ctx, message.Key)
	})
	// END sdk-transactor
	fmt.Println(err)
	// Output: <nil>
}

func ExampleClient_Transactor() {
	ctx, client, stop := startClient()
	defer stop()

	checked := make(chan string, 1)
	payments := client.Transactor("pay", func(_ context.Context, m sdk.Message) (sdk.Verdict, error) {
		select {
		case checked <- m.Key:
		default:
		}
		return sdk.Rollback, nil
	})
	_, err := payments.Send(ctx, sdk.Message{Topic: "payments", Key: "p-1", Body: []byte("99.00")}, func(context.Context) (sdk.Verdict, error) {
		return sdk.Unknown, errors.New("the database timed out")
	})
	fmt.Println(err)
	fmt.Println("the broker checks back on", <-checked)
	// Output:
	// the transaction's verdict is unknown: the database timed out
	// the broker checks back on p-1
}
