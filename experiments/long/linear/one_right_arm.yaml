# A softmax loss assumes that exactly one arm is right. This frozen agent is told that too.
preset: never.yaml
name: linear_one_right_arm
one_right_arm: true
