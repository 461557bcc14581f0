/** Requests that wait for an answer, so that none is forgotten when their coordinator goes away. */
export class PendingReplies<Answer> {
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #nextTicket = 0;

  park(): { ticket: number; answered: Promise<Answer> } {
    const ticket = this.#nextTicket++;
    return { ticket, answered: new Promise((resolve) => this.#waiting.set(ticket, resolve)) };
  }

  /** Only a ticket's first answer counts. */
  answer(ticket: number, answer: Answer): void {
    this.#waiting.get(ticket)?.(answer);
    this.#waiting.delete(ticket);
  }

  answerAll(answer: Answer): void {
    for (const ticket of this.#waiting.keys()) this.answer(ticket, answer);
  }
}
