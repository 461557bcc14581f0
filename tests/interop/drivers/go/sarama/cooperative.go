//go:build !shopify

package main

import "github.com/IBM/sarama"

func init() { cooperativeStrategy = sarama.NewBalanceStrategyCooperativeSticky() }
