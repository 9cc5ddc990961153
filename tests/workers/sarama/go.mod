module worker

go 1.24

require github.com/IBM/sarama v1.62.0
