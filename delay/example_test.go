package delay_test

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/delay"
)

func ExampleLadder_Headers() {
	reminders := delay.Ladder{UpTo: 24 * time.Hour, Resolution: time.Second}
	headers, err := reminders.Headers(90 * time.Second)
	if err != nil {
		fmt.Println(err)
		return
	}
	message := amqp.Publishing{Headers: headers, DeliveryMode: amqp.Persistent}
	fmt.Println(message.Headers)

	_, err = reminders.Headers(48 * time.Hour)
	fmt.Println(err)
	// Output:
	// map[delay-1:true delay-3:true delay-4:true delay-6:true]
	// 2d is beyond the ladder, which goes up to 1d
}

func ExampleTier() {
	message := amqp.Publishing{Headers: delay.Tier(5 * time.Minute)}
	fmt.Println(message.Headers)
	// Output: map[delay:5m]
}
